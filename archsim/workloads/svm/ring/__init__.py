"""HogWild++ (Zhang, Hsieh and Akella, 2016): clusters with their own models, and a token that goes round."""
