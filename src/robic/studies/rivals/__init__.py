"""Rules that fit for themselves, such as the user's functions and other libraries' estimators."""
