"""SpeechSplit (Qian et al., 2020) and SpeechSplit 2.0 (Chan et al., 2022)."""
