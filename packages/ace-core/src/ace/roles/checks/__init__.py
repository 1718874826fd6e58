"""The checks that stand between what a curation writes and what agents are given."""
