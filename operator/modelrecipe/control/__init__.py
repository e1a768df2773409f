"""The operator process: watches, the work queue and API writes."""
