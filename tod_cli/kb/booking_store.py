"""The booking store: one SQLite file, which several chats may use concurrently."""

import logging
import random
import sqlite3
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from hashlib import blake2b
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from tod_cli.core.errors import TodError
from tod_cli.core.schema import UNLIMITED
from tod_cli.kb.booking_database import open_database
from tod_cli.kb.failures import BackendRequired, BookingRefusedError
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.kb.projects import Project, read_projects, register_project
from tod_cli.kb.reservation import Reservation
from tod_cli.kb.row_matching import RowContext, RowMatch, RowMatcher
from tod_cli.storage.paths import get_data_directory

REFERENCE_LENGTH = 8

# I, O, 0 and 1 are omitted, because they are easily confused.
_REFERENCE_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ"
_REFERENCE_DIGITS = "23456789"

# A back end's booking function. It raises `BookingRefusedError` to prevent the change.
type BookingCallback = Callable[[dict[str, Any]], Any]

logger = logging.getLogger(__name__)


class Booking(msgspec.Struct, frozen=True):
    """A reservation that was made, under its reference. Its encoding is stored."""

    reference: str
    conversation: str
    reservation: Reservation
    description: str
    status: Literal["booked", "cancelled"] = "booked"
    remote: bool = False  # a back end stores it too, and must be notified of any change
    project: str | None = None  # None in format 1, which counts wherever its row is

    def to_dict(self) -> dict[str, object]:
        """Return the record of this booking in `tod bookings --json`."""
        reservation = self.reservation
        return {
            "reference": self.reference,
            "status": self.status,
            "domain": reservation.domain,
            "name": reservation.name,
            "row": reservation.row,
            "details": reservation.details,
            "start": reservation.start.isoformat(timespec="minutes"),
            "end": reservation.end.isoformat(timespec="minutes"),
            "description": self.description,
            "conversation": self.conversation,
            "project": self.project,
        }


class _StoredBooking(NamedTuple):
    """A booking as the database holds it, with its encoded `RowContext`."""

    booking: Booking
    encoded_context: bytes | None


class BookingStore:
    """The bookings of the project of `kb`, resolved to its current rows; without `kb`, all."""

    def __init__(
        self,
        path: Path | None,
        rng: random.Random,
        booking_callbacks: Mapping[str, BookingCallback] | None = None,
        kb: KnowledgeBase | None = None,
    ) -> None:
        """Open the store at `path`, or in memory if it is None. `rng` generates references.

        `booking_callbacks` has the back end's booking function of each domain that has one.
        """
        self._path = path
        self._rng = rng
        self._booking_callbacks = booking_callbacks or {}
        self._kb = kb
        self._matchers: dict[str, RowMatcher] = {}
        self._row_matches: dict[tuple[bytes, bytes | None], RowMatch] = {}
        self._overlap_cache: dict[object, dict[str, list[Reservation]]] = {}  # one entry at most
        self.project_id: str | None = None
        with self._translate_database_errors():
            self._database = open_database(path)
        if kb:
            with self._begin_transaction():
                self.project_id = register_project(self._database, kb).id
            for name, table in kb.tables.items():
                if not table.is_remote:
                    self._matchers[name] = RowMatcher(table, self._load_names)

    @classmethod
    def open_persistent(
        cls,
        booking_callbacks: Mapping[str, BookingCallback] | None = None,
        kb: KnowledgeBase | None = None,
    ) -> BookingStore:
        """Open the user's store, scoped to `kb`, with its back end's `booking_callbacks`."""
        path = get_data_directory() / "bookings.sqlite"
        return cls(path, random.SystemRandom(), booking_callbacks, kb)

    @classmethod
    def open_in_memory(cls, seed: int = 0) -> BookingStore:
        """Open an empty in-memory store whose references are generated from `seed`."""
        return cls(None, random.Random(seed))

    def get_projects(self) -> dict[str, Project]:
        """Return every known project by its id."""
        with self._translate_database_errors():
            return read_projects(self._database)

    def list_bookings(self) -> list[Booking]:
        """Return the bookings as they were stored, oldest first."""
        return [stored.booking for stored in self._select_bookings("1") if self._is_visible(stored)]

    def find(self, reference: str) -> Booking | None:
        """Return the booking with `reference`, in any letter case, or None."""
        stored = self._find_stored_booking(reference)
        return self._resolve_booking(stored) if stored and self._is_visible(stored) else None

    def is_current(self, booking: Booking) -> bool:
        """Return whether `booking` is the latest version of the booking with its reference."""
        stored = self._find_stored_booking(booking.reference)
        return stored is not None and _omit_row_name(stored.booking) == _omit_row_name(booking)

    def list_active_bookings(self, conversation_id: str) -> list[Booking]:
        """Return the bookings of `conversation_id` that are not canceled, oldest first."""
        stored_bookings = self._select_bookings(
            "conversation = ? AND status = 'booked'", conversation_id
        )
        return list(map(self._resolve_booking, stored_bookings))

    def get_overlapping(
        self, domain: str, start: datetime, end: datetime, replaced_reference: str | None = None
    ) -> dict[str, list[Reservation]]:
        """Return the active reservations between `start` and `end`, by entity id.

        The booking `replaced_reference` is left out. One whose row is ambiguous is listed under
        each candidate.
        """
        with self._translate_database_errors():
            (data_version,) = self._database.execute("PRAGMA data_version").fetchone()
        cache_key = (
            domain,
            start,
            end,
            replaced_reference,
            data_version,
            self._database.total_changes,
        )
        overlapping = self._overlap_cache.get(cache_key)
        if overlapping is None:
            overlapping = self._group_overlapping(domain, start, end, replaced_reference)
            self._overlap_cache = {cache_key: overlapping}
        return overlapping

    def find_entity_id(self, reservation: Reservation) -> str:
        """Return the current entity id of the row of `reservation`; "" if gone or ambiguous."""
        booking = Booking(reference="", conversation="", reservation=reservation, description="")
        return self._resolve_booking(_StoredBooking(booking, None)).reservation.entity_id

    def check_availability(
        self, reservation: Reservation, replaced_reference: str | None = None
    ) -> None:
        """Raise `BookingRefusedError` if `reservation` does not fit.

        The booking `replaced_reference` is not counted.
        """
        overlapping = self.get_overlapping(
            reservation.domain, reservation.start, reservation.end, replaced_reference
        )
        reservation.check_capacity(overlapping.get(reservation.entity_id, []))

    def book(self, conversation_id: str, reservation: Reservation, description: str) -> Booking:
        """Store a new booking of `reservation` for `conversation_id`, if capacity allows."""
        with self._begin_transaction():
            self.check_availability(reservation)
            booking = Booking(
                reference=self._generate_reference(),
                conversation=conversation_id,
                reservation=reservation,
                description=description,
                remote=reservation.domain in self._booking_callbacks,
                project=self.project_id,
            )
            return self._write_booking(_StoredBooking(booking, self._capture_context(reservation)))

    def update(self, booking: Booking) -> Booking:
        """Store `booking`, a changed or an earlier version of one, if capacity allows."""
        with self._begin_transaction():
            stored = self._prepare_update(booking)
            if booking.status == "booked":
                for reservation in self._list_row_reservations(stored):
                    self.check_availability(reservation, replaced_reference=booking.reference)
            return self._write_booking(stored)

    def cancel(self, booking: Booking) -> Booking:
        """Store `booking` as canceled."""
        return self.update(replace(booking, status="cancelled"))

    def _generate_reference(self) -> str:
        """Return an unused reference. Its third character is a digit, so it is never a word."""
        alphabet = _REFERENCE_LETTERS + _REFERENCE_DIGITS
        while True:
            characters = self._rng.choices(_REFERENCE_LETTERS, k=2)
            characters += self._rng.choices(_REFERENCE_DIGITS)
            characters += self._rng.choices(alphabet, k=REFERENCE_LENGTH - len(characters))
            reference = "".join(characters)
            if not self._has_reference(reference):
                return reference

    def _has_reference(self, reference: str) -> bool:
        """Return whether any project has a booking with `reference`."""
        cursor = self._database.execute("SELECT 1 FROM bookings WHERE reference = ?", (reference,))
        return cursor.fetchone() is not None

    def _is_visible(self, stored: _StoredBooking) -> bool:
        """Return False for a booking of format 1 whose domain or row this project lacks."""
        domain = stored.booking.reservation.domain
        if self._kb is None or stored.booking.project is not None:
            return True
        if domain in self._matchers:
            return bool(self._match_row(stored).candidate_indices)
        return domain in self._kb.schema.domains

    def _match_row(self, stored: _StoredBooking) -> RowMatch:
        reservation = stored.booking.reservation
        snapshot = msgspec.json.encode([reservation.domain, reservation.entity_id, reservation.row])
        cache_key = (snapshot, stored.encoded_context)
        if cache_key not in self._row_matches:
            context = msgspec.json.decode(stored.encoded_context or b"null", type=RowContext | None)
            matcher = self._matchers[reservation.domain]
            self._row_matches[cache_key] = matcher.match(reservation, context)
        return self._row_matches[cache_key]

    def _resolve_booking(self, stored: _StoredBooking) -> Booking:
        """Return the booking with the entity id and the name that its row has now."""
        reservation = stored.booking.reservation
        table = self._kb.tables.get(reservation.domain) if self._kb else None
        if table is None:
            return stored.booking
        if table.is_remote:
            reservation = replace(
                reservation, entity_id=table.get_entity_id(reservation.row) or reservation.entity_id
            )
        elif (row_index := self._match_row(stored).row_index) is None:
            reservation = replace(reservation, entity_id="")
        else:
            row = table.rows[row_index]
            reservation = replace(
                reservation, entity_id=table.get_entity_id(row), name=row[table.domain.key]
            )
        return replace(stored.booking, reservation=reservation)

    def _list_row_reservations(self, stored: _StoredBooking) -> list[Reservation]:
        """Return the reservation once for each row that it holds, with that row's entity id."""
        reservation = stored.booking.reservation
        matcher = self._matchers.get(reservation.domain)
        if matcher is None:
            return [self._resolve_booking(stored).reservation]
        today = matcher.table.calendar.today or reservation.start.date()
        reservations = {}
        for index in self._match_row(stored).candidate_indices:
            row = matcher.table.rows[index]
            entity_id = matcher.table.get_entity_id(row)
            rescheduled = matcher.apply_schedule_edits(reservation, row, today)
            reservations[entity_id] = replace(rescheduled, entity_id=entity_id)
        return list(reservations.values())

    def _group_overlapping(
        self, domain: str, start: datetime, end: datetime, replaced_reference: str | None
    ) -> dict[str, list[Reservation]]:
        range_start = start
        range_end = end
        matcher = self._matchers.get(domain)
        if matcher and matcher.has_own_schedule:
            # An edit of a row's date or time may have moved any upcoming booking into the period.
            today = matcher.table.calendar.today or start.date()
            range_start = min(start, datetime.combine(today, datetime.min.time()))
            range_end = datetime.max
        condition = "domain = ? AND end > ? AND start < ? AND status = 'booked'"
        reservations_by_entity: dict[str, list[Reservation]] = {}
        for stored in self._select_bookings(
            condition, domain, range_start.isoformat(), range_end.isoformat()
        ):
            if stored.booking.reference == replaced_reference:
                continue
            for reservation in self._list_row_reservations(stored):
                if reservation.end > start and reservation.start < end:
                    reservations_by_entity.setdefault(reservation.entity_id, []).append(reservation)
        return reservations_by_entity

    def _capture_context(self, reservation: Reservation) -> bytes | None:
        """Return the encoded `RowContext` of `reservation`, if its row is unchanged."""
        matcher = self._matchers.get(reservation.domain)
        if matcher is None or (row_index := matcher.find_unchanged_row(reservation)) is None:
            return None
        context = matcher.capture_context(row_index)
        sql = "SELECT 1 FROM row_names WHERE digest = ?"
        if not self._database.execute(sql, (context.names_digest,)).fetchone():
            values = (context.names_digest, zlib.compress(matcher.encoded_names, 1))
            self._database.execute("INSERT INTO row_names VALUES (?, ?)", values)
        return msgspec.json.encode(context)

    def _load_names(self, digest: str) -> bytes:
        with self._translate_database_errors():
            sql = "SELECT names FROM row_names WHERE digest = ?"
            record = self._database.execute(sql, (digest,)).fetchone()
            return zlib.decompress(record[0]) if record else b"[]"

    def _prepare_update(self, booking: Booking) -> _StoredBooking:
        """Return what to store for `booking`. An unchanged row keeps its snapshot's context."""
        reservation = booking.reservation
        previous = self._find_stored_booking(booking.reference)
        if previous is None or previous.booking.reservation.row != reservation.row:
            return _StoredBooking(booking, self._capture_context(reservation))
        previous_reservation = previous.booking.reservation
        reservation = replace(
            reservation, entity_id=previous_reservation.entity_id, name=previous_reservation.name
        )
        return _StoredBooking(replace(booking, reservation=reservation), previous.encoded_context)

    def _write_booking(self, stored: _StoredBooking) -> Booking:
        booking = stored.booking
        reservation = booking.reservation
        if booking.remote:
            self._notify_backend(booking)
        self._database.execute(
            "INSERT OR REPLACE INTO bookings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                booking.reference,
                booking.conversation,
                booking.status,
                reservation.domain,
                reservation.entity_id,
                reservation.start.isoformat(),
                reservation.end.isoformat(),
                msgspec.json.encode(booking),
                booking.project,
                stored.encoded_context,
            ),
        )
        logger.debug("Wrote booking %s with status %s", booking.reference, booking.status)
        return self._resolve_booking(stored)

    def _notify_backend(self, booking: Booking) -> None:
        """Call the back end's booking function for `booking`, before it is stored."""
        callback = self._booking_callbacks.get(booking.reservation.domain)
        if callback is None:
            raise BookingRefusedError(BackendRequired())
        previous = self._find_stored_booking(booking.reference)
        if booking.status == "cancelled":
            action = "cancel"
        elif previous is not None and previous.booking.status == "booked":
            action = "change"
        else:
            action = "book"
        idempotency_key = self._compute_idempotency_key(booking, action)
        callback({"action": action, "key": idempotency_key, **booking.to_dict()})

    def _compute_idempotency_key(self, booking: Booking, action: str) -> str:
        """Hash the request. A retry has the same key until its conversation stores a booking."""
        sql = "SELECT max(rowid) FROM bookings WHERE conversation = ?"
        last_write = self._database.execute(sql, (booking.conversation,)).fetchone()
        reservation = booking.reservation
        if reservation.capacity == UNLIMITED:
            reservation = replace(reservation, capacity=None)  # as format 1 encoded it
        request = msgspec.json.encode([booking.conversation, last_write, action, reservation])
        return blake2b(request, digest_size=8).hexdigest()

    def _find_stored_booking(self, reference: str) -> _StoredBooking | None:
        return next(iter(self._select_bookings("reference = ?", reference.upper())), None)

    def _select_bookings(self, condition: str, *parameters: str) -> list[_StoredBooking]:
        if self.project_id:
            condition += " AND (project = ? OR project IS NULL)"
            parameters += (self.project_id,)
        with self._translate_database_errors():
            sql = f"SELECT record, row_context FROM bookings WHERE {condition} ORDER BY rowid"
            return [
                _StoredBooking(msgspec.json.decode(record, type=Booking), context)
                for record, context in self._database.execute(sql, parameters).fetchall()
            ]

    @contextmanager
    def _begin_transaction(self) -> Iterator[None]:
        # IMMEDIATE, so that two chats cannot both take the last unit of capacity.
        with self._translate_database_errors(), self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _translate_database_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, msgspec.DecodeError, zlib.error) as error:
            raise TodError(
                f"Cannot use {self._path}: {error}. Check the disk and the file's permissions; "
                "if it is damaged, move it away or restore a copy."
            ) from error


def _omit_row_name(booking: Booking) -> Booking:
    """Return `booking` without the fields that are resolved against the current table."""
    return replace(booking, reservation=replace(booking.reservation, entity_id="", name=""))
