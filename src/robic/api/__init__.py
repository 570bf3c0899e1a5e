"""The public calls on data. They read their arguments, and leave the rest to the engine."""
