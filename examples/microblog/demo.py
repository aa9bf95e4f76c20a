"""Plays a short scene on the microblog, in an empty database, and prints what its users see."""

import argparse
import sys
import time

import redis

from microblog import Post
from rankings import RankedMicroblog


def show(title: str, posts: list[Post]) -> None:
    print(title)
    for post in posts:
        print(f"  #{post.id} @{post.author}: {post.text} [likes: {post.likes}]")


def play(blog: RankedMicroblog, on_suanpan: bool) -> None:
    weather, trains, bakery, early_bird, night_owl = map(
        blog.sign_in, ["weather", "trains", "bakery", "early_bird", "night_owl"])
    for author in weather, trains, bakery:
        blog.follow(early_bird, author)
    blog.follow(night_owl, trains)

    bread = blog.post(bakery, "The first loaves are out.")
    fog = blog.post(weather, "Fog until nine, then sun.")
    blog.post(trains, "The last train leaves at 00:40 tonight.")
    blog.post(night_owl, "Is it morning already?")
    blog.follow(night_owl, bakery)
    for user, post in (early_bird, bread), (night_owl, bread), (night_owl, bread), (early_bird, fog):
        blog.like(user, post)

    show("The timeline of night_owl", blog.timeline(night_owl))
    show("The best two for early_bird", blog.most_liked(early_bird, count=2))
    print("They both follow:", ", ".join(blog.both_follow(early_bird, night_owl)))
    if not on_suanpan:
        print("The hot list and the profile page need Suanpan.")
        return

    blog.set_up()
    blog.post(bakery, "Sold out. See you tomorrow.")
    show("Hot in the last hour", blog.hot(since=int(time.time()) - 3600, count=2))
    profile = blog.profile(bakery)
    show(f"The profile of bakery: {profile.post_count} posts, {profile.likes} likes", profile.posts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", nargs="?", default="redis://127.0.0.1:6379/0", help="default: %(default)s")
    url = parser.parse_args().url
    try:
        client = redis.Redis.from_url(url, decode_responses=True)
        if client.dbsize():
            sys.exit("That database has keys in it. End the URL with the number of an empty one.")
        play(RankedMicroblog(client), "suanpan_version" in client.info("server"))
    except (redis.RedisError, ValueError) as error:
        sys.exit(f"The demo stopped: {error}")


if __name__ == "__main__":
    main()
