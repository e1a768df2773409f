"""The operator's Prometheus series."""

from prometheus_client import Counter, Gauge, Histogram

PASSES = Histogram("modelrecipe_reconcile_seconds", "Duration of a reconcile pass.")
ERRORS = Counter("modelrecipe_reconcile_errors", "Passes that ended in an error.")
WRITES = Counter("modelrecipe_api_writes", "Writes to the API server.", ["kind"])
HUB_LOOKUPS = Counter("modelrecipe_hub_lookups", "Repositories looked up on the Hub.")
QUEUED = Gauge("modelrecipe_queue_length", "Recipes that wait for a pass.")
LEADING = Gauge("modelrecipe_leader", "1 while this process is the one that writes.")
PHASE = Gauge("modelrecipe_phase", "1 for each recipe's phase.", ["namespace", "recipe", "phase"])
