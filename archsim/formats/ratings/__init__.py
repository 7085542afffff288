"""Ratings, and files of them such as MovieLens's, which have one rating per line: `user item rating [timestamp]`.

`matrix` holds ratings in memory. `columns` finds a file's separator and header, `fields` reads one id or one rating,
and `reader` reads a whole file with both.
"""
