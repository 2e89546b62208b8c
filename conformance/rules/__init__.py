"""The contract as tests. Every `Rule` in a module below this package is found by itself."""

# A rule's id starts with its topic. Topics run in this order, the most basic first, so that
# the first failure is the one to fix first.
TOPICS = {
    "lifecycle": "Connecting and capabilities",
    "conversations": "Conversations",
    "messages": "Messages",
    "files": "Files",
    "tasks": "Tasks",
    "events": "Event log",
    "leases": "Leases",
    "ids": "Ids",
    "arguments": "Bad arguments",
    "updates": "Writes and updates",
    "lists": "Filters, order and pages",
    "times": "Times",
    "text": "Text",
    "json": "JSON fields",
    "copies": "Copies",
    "size": "Size limits",
    "restarts": "Restarts",
    "concurrency": "Concurrency",
    "processes": "Several processes",
    "faults": "Cancellation and kills",
    "generated": "Generated values and call sequences",
}
