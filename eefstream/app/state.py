"""Decides whether a run has a state directory, and opens it."""

import errno
import logging
from collections.abc import Callable, Mapping, Sequence

from eefstream.settings import Settings
from eefstream.state.database import get_state_directory
from eefstream.state.outbox import Outbox
from eefstream.state.session import STORAGE_ERRORS, StateSession
from eefstream.state.source_store import SourceStore
from eefstream.streams import Source, SourceScope

log = logging.getLogger(__name__)


def open_stores(
    scopes: Mapping[Source, SourceScope],
    get_settings: Callable[[], Settings],
    outboxes: Sequence[Outbox] = (),
) -> dict[Source, SourceStore]:
    """Return the store of each source in `scopes` that has state under `get_settings()`.

    The records of these sources are added to `outboxes`.
    A directory that the user named must be usable, although its disk may be full.
    """
    settings = get_settings()
    named_directory = settings.cluster.state
    selected = {
        source: scope
        for source, scope in scopes.items()
        if named_directory or scope.has_default_state or (scope.is_live and settings.config)
    }
    if settings.cluster.no_state or not selected:
        return {}
    session = StateSession(get_state_directory(named_directory))
    log.info("state is in %s", session.directory)
    try:
        session.open_database()
    except STORAGE_ERRORS as error:
        is_unusable = isinstance(error, OSError) and error.errno not in (errno.ENOSPC, errno.EDQUOT)
        if named_directory and (is_unusable or isinstance(error, ValueError)):
            raise
        session.report_failure(error)
    for outbox in outboxes:
        outbox.attach_session(session)
    return {source: SourceStore(session, scope, get_settings) for source, scope in selected.items()}
