/* Answers other clients in the middle of a slow script, so that they are told BUSY, and can end it. */
#pragma once

/* A script_attendant. Takes the batch that is running the script. */
void busy_attend(void *context);
