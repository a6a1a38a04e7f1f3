"""Text in and out: templates, tokens, stop strings, reasoning and tool parsers, grammars."""
