//! What is known about models: their limits, their habits and their errors.
