"""A plan as a document for a colleague or an issue, with the playbook for its cause."""
