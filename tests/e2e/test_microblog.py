"""The example in examples/microblog."""

import concurrent.futures
import dataclasses
import pathlib
import random
import runpy
import subprocess
import sys
import time
import unittest.mock

import pytest
import redis

from support.tables import wait_for_rows
from support.wait import PATIENCE_SECONDS

FOLDER = pathlib.Path(__file__).parents[2] / "examples" / "microblog"
with unittest.mock.patch.multiple(sys, path=[str(FOLDER), *sys.path], dont_write_bytecode=True):
    Microblog = runpy.run_path(str(FOLDER / "rankings.py"))["RankedMicroblog"]


def open_blog(server):
    return Microblog(redis.Redis(server.host, server.port, decode_responses=True))


def run_demo(server):
    url = f"redis://{server.host}:{server.port}/9"
    return subprocess.run([sys.executable, "-B", FOLDER / "demo.py", url],
                          capture_output=True, text=True, timeout=PATIENCE_SECONDS)


def live_a_day(blog, steps=200):
    dice = random.Random(1)
    users = [blog.sign_in(f"user{number}") for number in range(20)]
    posts = [blog.post(users[0], "Hello")]
    for step in range(steps):
        blog.follow(*dice.sample(users, 2))
        posts.append(blog.post(dice.choice(users), f"第 {step} 条"))
        blog.like(dice.choice(users), dice.choice(posts[:30]))
    return users, posts


def views(blog, users):
    return [(blog.timeline(user, 0, 500), blog.timeline(user, 5, 5), blog.most_liked(user),
             blog.both_follow(user, users[0])) for user in users]


def test_the_demo_prints_what_its_readme_shows(server, oracle):
    shown = (FOLDER / "README.md").read_text().split("/9\n")[1].split("```")[0]
    on_redis = shown.split("Hot in")[0] + "The hot list and the profile page need Suanpan.\n"
    for result, expected in (run_demo(server), shown), (run_demo(oracle), on_redis):
        assert (result.returncode, result.stdout, result.stderr) == (0, expected, "")


def test_the_demo_leaves_a_used_database_alone(server, client):
    client.load([("SELECT", 9), ("SET", "precious", 1)])

    result = run_demo(server)

    assert result.returncode == 1 and "has keys in it" in result.stderr
    assert client("KEYS", "*") == [b"precious"]


def test_a_day_reads_the_same_as_on_redis_even_after_a_crash(start_server, oracle):
    server = start_server("--table-threshold", 50)
    users, posts = live_a_day(open_blog(server))
    assert live_a_day(open_blog(oracle)) == (users, posts)
    wait_for_rows(server.client(), "post:*", len(posts))
    expected = views(open_blog(oracle), users)

    assert views(open_blog(server), users) == expected
    assert views(open_blog(server.restart(kill=True)), users) == expected


def test_the_hot_list_and_profiles_agree_with_the_timelines(server, scaled):
    blog = open_blog(server)
    blog.set_up()
    assert blog.hot() == []
    users, _ = live_a_day(blog, scaled(200))
    posts = sorted({post for user in users for post in blog.timeline(user, 0, 500)},
                   key=lambda post: -post.id)
    by_likes = sorted(posts, key=lambda post: -post.likes)

    assert blog.hot() == by_likes[:10]
    assert blog.hot(since=int(time.time()) + 3600) == []
    followed = blog.both_follow(users[0], users[0])
    assert blog.hot(reader=users[0]) == [post for post in by_likes if post.author in followed][:10]

    own = [post for post in posts if post.author == "user0"]
    first = blog.profile(users[0], count=1)
    assert (first.post_count, first.likes) == (len(own), sum(post.likes for post in own))
    blog.post(users[0], "This shifts no page")
    rest = blog.profile(users[0], first.next_page, count=100)
    assert (first.posts + rest.posts, rest.next_page) == (own, None)


def test_each_user_likes_once_however_they_race(server):
    blog = open_blog(server)
    author = blog.sign_in("author")
    post = blog.post(author, "Hello")

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: blog.like(blog.sign_in(f"fan{number // 4}"), post), range(100)))

    assert list(map(dataclasses.astuple, blog.timeline(author))) == [(post, "author", "Hello", 25)]
    with pytest.raises(LookupError):
        blog.like(author, post + 1)
