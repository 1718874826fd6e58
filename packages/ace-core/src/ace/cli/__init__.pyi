from .app import build_app as build_app, main as main
from .common import (
    BaseUrlOption as BaseUrlOption,
    BookOption as BookOption,
    CasesFlag as CasesFlag,
    ConcurrencyOption as ConcurrencyOption,
    DryRunFlag as DryRunFlag,
    JsonFlag as JsonFlag,
    MaxCostOption as MaxCostOption,
    ModelOption as ModelOption,
    StoreOption as StoreOption,
    TrustUsersFlag as TrustUsersFlag,
    emit_json as emit_json,
    note as note,
    open_book as open_book,
    plural as plural,
    say as say,
)
from .learn_job import LearnJob as LearnJob
from .learn_result import LearnResult as LearnResult
