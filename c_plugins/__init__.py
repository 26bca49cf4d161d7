"""The C header, and the rewards written in C. They ship as source and are compiled on first use."""
