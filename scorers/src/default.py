def score(message, image):
    """Log-odds, from how this image compares with its rivals and from where the conversation has been."""
    descriptions = [image["description"], *image["rivals"]]
    now = text_similarity(message, descriptions)
    before = text_similarity(image["previous_message"], descriptions)
    words, own = set(text_tokens(message)), set(text_tokens(image["description"]))

    odds = 1.095 + 2.5 * (now[0] - max(now))
    if image["newer"] > image["arriving"]:
        odds += 1.8 * (now[0] - now[-1])
    rare = image["rare_words"] / (1 + image["rare_words"])
    shortfall = (image["rare_words"] - image["best_rare_words"]) / (1 + image["best_rare_words"])
    odds += 1.5 * rare + (0.7 + 2.8 * rare) * shortfall

    # A long description matches anything a little, and counts for less as it ages.
    odds -= len(own) / (len(own) + 10) * (3.3 - 1.9 * image["age"] ** -0.25)

    if "?" in message:
        # A question that matches nothing well goes on with the last subject.
        odds += 1.3 * (1 - max(now)) / (1 + len([other for other in before if other > before[0]]))
        spoken = message.lower().replace("?", " ").replace(",", " ").replace("'", " ").replace(".", " ").split()
        if {"it", "its", "that", "this", "those", "these", "they", "them", "one"}.intersection(spoken):
            odds += 0.5

    # The latest images stay the subject until others arrive. An older one that was just discussed is done with.
    if image["latest"]:
        odds += 0.6 + 1.1 / (1 + len([other for other in now if other > now[0]]))
        odds += 2.6 * len(words & own) / (len(words) + 1) - 0.9 * before[0]
        odds -= 3.2 if image["arriving"] else 0
    else:
        odds -= 2.8 * before[0]
    return 100 / (1 + 2.71828**-odds)
