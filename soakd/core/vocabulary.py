"""Every word that the event log may hold. A word that is not here is logged as `unknown`."""

COMPONENTS = frozenset({"soak", "store", "sync", "sheets"})

EVENTS = frozenset(
    {
        # soak
        "run-started",
        "run-resumed",
        "run-ended",
        "step-failed",
        # store
        "runtime-open",
        "runtime-close",
        "runtime-open-failed",
        "runtime-close-failed",
        # sheets
        "request-failed",
        # sync
        "sync-failed",
    }
)

CODES = frozenset(
    {
        "unknown",
        "deadline_expired",
        # store
        "database-busy",
        "database-damaged",
        "database-error",
        "database-inaccessible",
        "disk-full",
        "duplicate-id",
        "invalid-entity",
        "invalid-query",
        "invalid-setting",
        "invalid-value",
        "row-missing",
        "schema-mismatch",
        "store-abandoned",
        "store-closed",
        "transaction-lost",
        "transaction-open",
        "unknown-entity",
        "unknown-field",
        "unsupported-version",
        "wrong-fork",
        "wrong-loop",
        # store targets
        "target-died",
        "target-hung",
        "target-rubbish",
        "target-error",
        # sheets
        "deadline-expired",
        "sheets-request-start-refused",
        "sheets-unreachable",
        "sheets-untrusted",
        "sheets-tls-failed",
        "sheets-office-file",
        "sheets-timeout",
        "sheets-bad-reply",
        "sheets-server-error",
        "sheets-throttled",
        "sheets-key-rejected",
        "sheets-unauthenticated",
        "sheets-api-disabled",
        "sheets-forbidden",
        "sheets-not-found",
        "sheets-rejected",
        "bad-key",
        "doctor-failed",
        "bad-endpoint",
        "bad-interval",
        "bad-spreadsheet-url",
        # sync
        "conflict-missing",
        "spreadsheet-in-use",
        "sync-failed",
        "tab-held",
        "writer-replaced",
    }
)

COUNTS = frozenset({"cycle", "failures", "tables", "rows", "attempt", "status"})

CLASSES = frozenset(
    {
        "unknown",
        "ConnectionError",
        "OSError",
        "RuntimeError",
        "SheetsError",
        "SoakdError",
        "StoreError",
        "TimeoutError",
        "TypeError",
        "ValueError",
    }
)
