"""The two servers: one translates, and one collects human judgements."""
