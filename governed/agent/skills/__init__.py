"""Skills: written in Python, read from `SKILL.md` folders, or made from one tool."""
