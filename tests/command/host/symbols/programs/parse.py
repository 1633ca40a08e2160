# Parses and serialises, in Python and in its C modules.
import json, re, time

def parse(text):
    return [json.loads(json.dumps({"word": word})) for word in re.findall(r"\w+", text)]

def top():
    while time.process_time() < 1:
        sorted(parse("a few words " * 1000), key=lambda entry: entry["word"])

top()
