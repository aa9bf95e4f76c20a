"""The microblog's hot list and profile page, which need Suanpan. They add no keys, and no writes."""

from dataclasses import dataclass
from typing import Any

from microblog import Microblog, Post, PostId, UserId

FIRST_PAGE = "0"
_POST = ("RETURN", 2, "author", "likes", "FETCH", "text:*")


@dataclass(frozen=True)
class Profile:
    post_count: int
    likes: int
    posts: list[Post]
    next_page: str | None


class RankedMicroblog(Microblog):
    def set_up(self) -> None:
        """Can be repeated. The pages work without the indexes too, by scanning."""
        self._redis.execute_command("TABLE", "CREATE", "post:*", "HASH", "author", "time", "likes")
        for column in "author", "likes":
            self._redis.execute_command("TABLE", "INDEX", "post:*", "ADD", column)

    def hot(self, since: int = 0, count: int = 10, reader: UserId | None = None) -> list[Post]:
        """The most liked posts since a Unix time: of the whole site, or of those whom the reader follows."""
        followed = () if reader is None else ("WHERE", "author", "INKEY", f"following:{reader}")
        return self._posts(self._query(*followed, "WHERE", "time", ">=", since, "SORTBY", "likes", "DESC",
                                       "LIMIT", 0, count, *_POST))

    def profile(self, author: UserId, page: str = FIRST_PAGE, count: int = 20) -> Profile:
        """Newest first. New posts do not shift the later pages."""
        theirs = ("WHERE", "author", "=", author)
        post_count, likes = self._query(*theirs, "COUNT", "SUM", "likes")
        cursor, rows = self._query(*theirs, "DESC", "LIMIT", 0, count, "CURSOR", page, *_POST)
        return Profile(post_count, likes, self._posts(rows), None if cursor == FIRST_PAGE else cursor)

    def _query(self, *clauses: str | int) -> Any:
        return self._redis.execute_command("TABLE", "QUERY", "post:*", *clauses)

    def _posts(self, rows: list[list[str]]) -> list[Post]:
        authors = self._names([author for _, author, _, _ in rows])
        return [Post(PostId(int(key.removeprefix("post:"))), author, text, int(likes))
                for (key, _, likes, text), author in zip(rows, authors)]
