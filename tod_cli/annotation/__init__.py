"""Label annotation: proposals, annotators' decisions, their storage, merging and auditing."""
