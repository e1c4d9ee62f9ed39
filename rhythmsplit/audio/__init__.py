"""Reading, analysing and synthesising sound."""
