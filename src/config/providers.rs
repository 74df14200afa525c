//! The `models.providers` section: where a provider is, and how to sign in to it.
