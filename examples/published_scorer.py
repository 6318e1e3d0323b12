def score(message, image):
    """The scorer published for Aneta's context compiler: similarity, inference and a keyword."""
    similarity = text_similarity(message, image["description"])
    inference = nli_scores(message, image["description"])["entailment"]
    points = int(100 * (0.5 * similarity + 0.5 * inference))
    if any(word in message.lower() for word in ["chart", "graph", "data"]):
        points += 15
    return min(points, 100)
