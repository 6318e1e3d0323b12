def score(message, image):
    return 50
