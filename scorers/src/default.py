def score(message, image):
    """Log-odds, from how this image compares with its rivals and from where the conversation has been."""
    descriptions = [image["description"], *image["rivals"]]
    now = text_similarity(message, descriptions)
    before = text_similarity(image["previous_message"], descriptions)
    rank_now = 1 + len([other for other in now if other > now[0]])
    rank_before = 1 + len([other for other in before if other > before[0]])
    spoken = message.lower()
    for mark in "?!.,:;'()":
        spoken = spoken.replace(mark, " ")
    words = spoken.split()

    odds = 0.12 + 3.0 * (now[0] - max(now)) + 2.9 * image["word_match"] + 0.5 / image["age"]
    if image["named"]:
        odds += 5.0

    # A long description matches anything a little.
    length = len(set(text_tokens(image["description"])))
    odds -= 2.0 * length / (length + 10)

    if "?" in message:
        # A question that matches nothing well goes on with the last subject.
        odds += 1.2 * (1 - max(now)) / rank_before
        if {"it", "its", "that", "this", "those", "these", "they", "them", "one"}.intersection(words):
            odds += 0.6

    if image["latest"]:
        # The latest images stay the subject until others arrive, above all for a short message.
        odds += 1.3 / rank_now + 2.9 / (1 + len(words) / 5)
        if image["arriving"]:
            odds -= 3.7
    else:
        # An older one is not needed for what the newest can answer, unless the user compares or looks back.
        odds -= 4.3 * now[-1]
        compares = "compare compared comparison versus vs than both each all same match"
        looks_back = "before earlier previous back again original"
        if set(compares.split() + looks_back.split()).intersection(words):
            odds += 1.8
    return 100 / (1 + 2.71828**-odds)
