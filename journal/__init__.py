"""PostgreSQL: conversations, turns, commands, events, cards, the outbox and snapshots."""
