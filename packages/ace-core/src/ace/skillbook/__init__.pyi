from .book import Skillbook as Skillbook
from .draft import ConflictError as ConflictError, Draft as Draft
from .history import SkillChange as SkillChange, Version as Version
from .operations import UpdateBatch as UpdateBatch, UpdateOperation as UpdateOperation
from .promoting import promote as promote
from .prompt import DEFAULT_BUDGET as DEFAULT_BUDGET, SkillPrompt as SkillPrompt
from .saved_index import best_matches as best_matches
from .sharing.syncing import Synced as Synced, sync as sync
from .skill import SimilarityDecision as SimilarityDecision, Skill as Skill
from .transfer import Transfer as Transfer
from .views import SkillbookView as SkillbookView, SkillSet as SkillSet
