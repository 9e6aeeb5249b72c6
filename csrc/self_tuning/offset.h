/* A rig may apply other levels than those asked for, and may answer late. An offset is made up for,
 * but a delay must not pass for one: making up for that would swing the probes ever wider. */
#include "opening/curve.h"
#include "self_tuning/kernels.h"

/* Epochs grow with the count, so that in the end they cover any delay. */
INLINE void note_asks(rig_log *rig, int64_t count, double lower, double upper)
{
    rig->lowest[0] = at_most(lower, rig->lowest[0]);
    rig->highest[0] = at_least(upper, rig->highest[0]);
    if (count < rig->epoch_end) return;
    rig->lowest[1] = rig->lowest[0], rig->highest[1] = rig->highest[0];
    rig->lowest[0] = lower, rig->highest[0] = upper;
    rig->epoch_end = EPOCH + (double)(count + count / 16);
}

/* The offset after a level other than the one asked for.
 *
 * A prompt rig moves its level when the ask moves, by nearly as much, and its
 * offset is a recent mean. A late rig's offset changes by the least that lets some recent ask
 * explain the level. That never leads away from a steady offset, which the first answer gives
 * exactly. Once the asks are `calm`, a mean that is slower than the delay refines it. */
INLINE double offset_after(rig_log *rig, int64_t count, double offset, double asked, double applied,
                           double width, int calm)
{
    double wanted = (asked - rig->last_asked) / width, made = (applied - rig->last_applied) / width;
    if (count == rig->last_count + 1)
        rig->promptness += wanted * (made - wanted * PROMPT_SHARE) - rig->promptness / EPOCH;
    rig->last_asked = asked, rig->last_applied = applied, rig->last_count = (double)count;
    double miss = applied - asked - offset;
    if (rig->promptness > 0) return offset + OFFSET_GAIN * miss;
    return between(offset + calm * miss / (2 * EPOCH),
                   applied - at_least(rig->highest[0], rig->highest[1]),
                   applied - at_most(rig->lowest[0], rig->lowest[1]));
}
