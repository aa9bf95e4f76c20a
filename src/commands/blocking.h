/* Commands that wait: for a key to have something to give, for the log to be synced, or for their next turn.
 * Such a command is copied out of the client's input, and run again from here. Command thread only.
 *
 * Those who wait for a key are served in order of arrival, right after the command or transaction that fed
 * it.
 */
#pragma once

#include "commands/call.h"

/* Reads a timeout in seconds, with Redis's errors. Zero is none. */
MUST_USE enum status call_timeout(struct call *call, size_t index, int64_t *timeout_ms);

/* For a handler that found nothing to take, and has neither changed nor replied anything. STATUS_NOT_YET: the
 * command is run again, from the start, once one of the keys, which are arguments, holds that type.
 * For a stream, that is after any change to one of them. If its time is up first, the reply is a null array.
 * STATUS_OK: it may not wait, and the handler is to reply with its null. */
MUST_USE enum status call_block(struct call *call, struct key_range keys, enum value_type type,
                                int64_t timeout_ms);

/* Reads a timeout in whole milliseconds. */
MUST_USE enum status call_timeout_ms(struct call *call, size_t index, int64_t *timeout_ms);

/* By the steady clock. */
int64_t deadline_us_after(int64_t timeout_ms);

/* STATUS_NOT_YET: the command is run again, with the position as its client's `wait_token`, whenever the log
 * is synced or a replica answers, and when its time is up. STATUS_OK: it may not wait, or no longer. */
MUST_USE enum status call_await_sync(struct call *call, uint64_t position, int64_t timeout_ms);

/* For a command that may wait, and has done a slice of long work: it is run again once others have had a
 * turn.
 */
MUST_USE enum status call_yield(struct call *call);

/* The same, but only once all reads so far in LANE_BULK are done. The cache keeps what has been used `since`.
 */
MUST_USE enum status call_yield_for_reads(struct call *call, uint64_t since);

/* For a command that may wait, and has started a job: it is run again when the job's owner calls the second,
 * which returns whether it has ended. */
MUST_USE enum status call_await_job(struct call *call);
bool blocking_resume(const struct call *outer, struct client *client);

/* The rest is for dispatch and the event loop. Of `outer`, only what all calls share is used. */

/* Serves those whose keys have been fed, and sends the keyspace notifications that are due. Between commands
 * only. */
void blocking_serve(const struct call *outer);

/* That, and all else that is due. Once in each turn of the loop, and no later than blocking_next_us says. */
void blocking_advance(const struct call *outer);
int64_t blocking_next_us(const struct instance *instance);
/* Runs the command that has yielded for longest. Once in each turn, after the replies, which it would delay.
 */
void blocking_give_turn(const struct call *outer, int64_t slice_us);

/* Ends the waits for keys that are no longer this server's, by saying where those are. */
void blocking_reroute(const struct call *outer);

/* Ends the wait of a client that client_is_blocked, with this error, or if NULL as a timeout would. */
void blocking_interrupt(const struct call *outer, struct client *client, const char *error);

/* Forgets the client's waiting command, if it has one, without a reply. */
void blocking_cancel(struct instance *instance, struct client *client);

size_t blocking_memory(const struct client *client);
