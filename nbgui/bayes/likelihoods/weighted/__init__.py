"""The Weighted likelihood: column terms, pair terms and discriminants, combined with learned weights."""
