def drift_tables(r):
    return []
