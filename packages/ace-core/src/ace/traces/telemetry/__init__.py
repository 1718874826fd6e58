"""The exports of observability tools. Each dialect gives spans and scores, and `joining` makes runs of them."""
