"""Saves a study's records as it runs, and checks that a resumed study is the same one."""
