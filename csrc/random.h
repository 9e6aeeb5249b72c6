/* Counter-based random bits: a word is a function of (key, channel, counter) and of nothing else,
 * so the order in which words are drawn never matters. */
#ifndef BINID_RANDOM_H
#define BINID_RANDOM_H

#include <stdint.h>

#define GOLDEN_GAMMA 0x9E3779B97F4A7C15u

/* Stafford's variant 13 of the 64-bit finaliser, as in SplitMix64: in place, on a word or a vector.
 */
#define MIX(x)                                                                                     \
    (x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9u, x = (x ^ x >> 27) * 0x94D049BB133111EBu, x ^= x >> 31)

static inline uint64_t mix(uint64_t x) { return MIX(x); }

static inline uint64_t channel_stream(uint64_t key, uint64_t channel)
{
    return mix(mix(key) + channel * GOLDEN_GAMMA);
}

/* Exclusive or, not addition: no stream is then a shifted copy of another. */
#define UNMIXED_WORD(stream, counter) ((stream) ^ (counter) * GOLDEN_GAMMA)

static inline uint64_t random_word(uint64_t stream, uint64_t counter)
{
    return mix(UNMIXED_WORD(stream, counter));
}

#endif
