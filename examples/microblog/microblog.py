"""A small microblog on plain redis-py. Nothing here knows whether the server is Suanpan or Redis.

    last-user-id, last-post-id   counters
    user-ids, user-names         hashes: from name to id, and back
    following:7, followers:7     sets of user ids
    post:42                      hash of integers: author, time, likes
    text:42                      string
    likers:42                    set of user ids
    posts:7                      list of the user's own post ids, newest first
    timeline:7                   sorted set of post ids, each its own score
"""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NewType

from redis import Redis
from redis.client import Pipeline

UserId = NewType("UserId", int)
PostId = NewType("PostId", int)

TIMELINE_LENGTH = 1000


@dataclass(frozen=True)
class Post:
    id: PostId
    author: str
    text: str
    likes: int


class Microblog:
    """`redis` is a client made with decode_responses=True."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def sign_in(self, name: str) -> UserId:
        """The user of that name, who is new if there was none."""
        def find_or_add(transaction: Pipeline) -> int:
            if known := transaction.hget("user-ids", name):
                return int(known)
            user = int(transaction.incr("last-user-id"))
            transaction.multi()
            transaction.hset("user-ids", name, user)
            transaction.hset("user-names", user, name)
            return user

        return UserId(self._redis.transaction(find_or_add, "user-ids", value_from_callable=True))

    def follow(self, reader: UserId, author: UserId) -> None:
        """The author's earlier posts join the reader's timeline too."""
        def subscribe(transaction: Pipeline) -> None:
            earlier = transaction.lrange(f"posts:{author}", 0, TIMELINE_LENGTH - 1)
            transaction.multi()
            transaction.sadd(f"following:{reader}", author)
            transaction.sadd(f"followers:{author}", reader)
            if earlier:
                _deliver(transaction, reader, earlier)

        # If the author posts in between, this starts again, so that the post is not missed.
        self._redis.transaction(subscribe, f"posts:{author}")

    def post(self, author: UserId, text: str) -> PostId:
        """Puts the post on the timelines of the author and of every follower."""
        post = PostId(self._redis.incr("last-post-id"))

        def publish(transaction: Pipeline) -> None:
            followers = transaction.smembers(f"followers:{author}")
            transaction.multi()
            transaction.hset(f"post:{post}", mapping={"author": author, "time": int(time.time()), "likes": 0})
            transaction.set(f"text:{post}", text)
            transaction.lpush(f"posts:{author}", post)
            for reader in [author, *followers]:
                _deliver(transaction, reader, [post])

        self._redis.transaction(publish, f"followers:{author}")
        return post

    def like(self, user: UserId, post: PostId) -> None:
        """Counts once for each user."""
        def count(transaction: Pipeline) -> None:
            if not transaction.exists(f"post:{post}"):
                raise LookupError(f"there is no post {post}")
            if not transaction.sismember(f"likers:{post}", user):
                transaction.multi()
                transaction.sadd(f"likers:{post}", user)
                transaction.hincrby(f"post:{post}", "likes")

        self._redis.transaction(count, f"likers:{post}")

    def timeline(self, reader: UserId, start: int = 0, count: int = 10) -> list[Post]:
        """Newest first."""
        return self._page(reader, "nosort", start, count)

    def most_liked(self, reader: UserId, count: int = 10) -> list[Post]:
        """The best of the reader's timeline."""
        return self._page(reader, "post:*->likes", 0, count)

    def both_follow(self, one: UserId, other: UserId) -> list[str]:
        return sorted(self._names(self._redis.sinter(f"following:{one}", f"following:{other}")))

    def _page(self, reader: UserId, by: str, start: int, count: int) -> list[Post]:
        """One SORT orders the timeline, cuts out the page, and fetches each post with its count."""
        rows = self._redis.sort(f"timeline:{reader}", by=by, desc=True, start=start, num=count,
                                get=["#", "post:*->author", "text:*", "post:*->likes"], groups=True)
        authors = self._names([author for _, author, _, _ in rows])
        return [Post(PostId(int(post)), author, text, int(likes))
                for (post, _, text, likes), author in zip(rows, authors)]

    def _names(self, users: Iterable[str]) -> list[str]:
        ids = list(users)
        return list(self._redis.hmget("user-names", ids)) if ids else []


def _deliver(transaction: Pipeline, reader: UserId, posts: Iterable[PostId]) -> None:
    transaction.zadd(f"timeline:{reader}", {post: post for post in posts})
    transaction.zremrangebyrank(f"timeline:{reader}", 0, -TIMELINE_LENGTH - 1)
