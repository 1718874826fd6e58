"""Which skills are alike. That says nothing of whether they agree: "always" and "never" embed almost the same."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from ace.embeddings import Embedder, EmbeddingError, LiteLLMEmbedder, SentenceTransformersEmbedder, default_embedder
from ace.protocols import DeduplicationConfig
from ace.providers.meter import Meter, current_meter
from ace.providers.metered_embedder import embed_metered
from ace.skillbook import Skill, Skillbook
from ace.skillbook.draft import CLOSE
from ace.skillbook.vectors import Embed, SkillVectors

# Under all-MiniLM-L6-v2, paraphrases of a rule score from about 0.64, and unrelated rules up to about 0.4.
CLOSE_IN_MEANING = 0.6
NEAREST = 10
_BLOCK = 64  # skills that are compared with the book at once
_ROUNDING = 1e-5


class SimilarityDetector:
    """A finder of skills that are alike, by their vectors or their words.

    `embedder` replaces the one that the configuration names.
    """

    def __init__(self, config: DeduplicationConfig | None = None, *, embedder: Embedder | None = None) -> None:
        self.config = config or DeduplicationConfig()
        self.embedder = embedder or _embedder_for(self.config)

    def compute_embedding(self, text: str) -> list[float]:
        return self.compute_embeddings_batch([text])[0]

    def compute_embeddings_batch(self, texts: Sequence[str]) -> list[list[float]]:
        if self.embedder is None or not self.embedder.load(download=True):
            raise EmbeddingError("Embeddings are off or missing: pip install 'ace-engine-core[embeddings]'.")
        return list(self.embedder.embed(texts).tolist()) if texts else []

    def ensure_embeddings(self, skillbook: Skillbook) -> int:
        """Store a vector for each active skill that lacks a current one, and return how many that was."""
        if (vectors := self._vectors(skillbook)) is None:
            return 0
        before = vectors.computed
        vectors.catch_up(embed=self._metered(skillbook))
        return vectors.computed - before

    def detect_similar_pairs(
        self, skillbook: Skillbook, threshold: float | None = None
    ) -> list[tuple[Skill, Skill, float]]:
        """Each skill with up to ten of its nearest, most alike first. Pairs that were kept apart are left out."""
        skills = {skill.id: skill for skill in skillbook.skills(occurrences=False)}
        pairs: dict[frozenset[str], tuple[Skill, Skill, float]] = {}
        for skill, near in self.neighbours(skillbook, skills, list(skills), self.ready_vectors(skillbook), threshold):
            for other, score in near.items():
                pairs.setdefault(frozenset((skill.id, other)), (skill, skills[other], score))
        return sorted(pairs.values(), key=lambda pair: -pair[2])

    def ready_vectors(self, skillbook: Skillbook, patience: float | None = None) -> SkillVectors | None:
        """None if words have to do."""
        vectors = self._vectors(skillbook)
        return vectors if vectors and vectors.catch_up(patience, self._metered(skillbook)) else None

    def neighbours(
        self,
        skillbook: Skillbook,
        skills: Mapping[str, Skill],
        skill_ids: Sequence[str],
        vectors: SkillVectors | None,
        threshold: float | None = None,
    ) -> Iterator[tuple[Skill, dict[str, float]]]:
        """Each of `skill_ids` with the `skills` that are like it; by words if it has no vector."""
        threshold = self.config.similarity_threshold if threshold is None else threshold
        in_meaning, in_words = (CLOSE_IN_MEANING, CLOSE) if threshold is None else (threshold, threshold)
        kept = skillbook.similarity_decisions()
        snapshot = skillbook.snapshot()
        for start in range(0, len(skill_ids), _BLOCK):
            block = skill_ids[start : start + _BLOCK]
            found = vectors.neighbours(block, NEAREST + 1, in_meaning - _ROUNDING) if vectors else {}
            for skill in map(skills.__getitem__, block):
                near = found.get(skill.id) or snapshot.index.alike(
                    skill.embedding_text(), NEAREST + 1, in_words - _ROUNDING
                )
                others = {
                    key: min(score, 1.0)
                    for key, score in near.items()
                    if key != skill.id and key in skills and (min(key, skill.id), max(key, skill.id)) not in kept
                    if skills[key].section == skill.section or not self.config.within_section_only
                }
                yield skill, others

    def _metered(self, skillbook: Skillbook) -> Embed | None:
        """A hosted model is counted in the book's ledger, under the limits of the run in progress."""
        if not isinstance(self.embedder, LiteLLMEmbedder):
            return None
        return partial(embed_metered, self.embedder, Meter(skillbook.ledger, parent=current_meter.get()))

    def _vectors(self, skillbook: Skillbook) -> SkillVectors | None:
        return skillbook.snapshot().index.vectors(self.embedder) if self.embedder else None


def _embedder_for(config: DeduplicationConfig) -> Embedder | None:
    if config.embedding_provider == "sentence_transformers":
        return SentenceTransformersEmbedder(config.local_model_name)
    return LiteLLMEmbedder(config.embedding_model) if config.embedding_model else default_embedder()
