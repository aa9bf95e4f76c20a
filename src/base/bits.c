#include "base/bits.h"

unsigned bits_select_portably(uint64_t word, unsigned rank)
{
    unsigned place = 0;
    for (unsigned half = 32; half > 0; half /= 2) {
        unsigned below = bits_count(word >> place & bits_below(half));
        unsigned above = 0U - (rank >= below);
        place += half & above;
        rank -= below & above;
    }
    return place;
}

static void move_piece(uint8_t *string, size_t to, size_t from, unsigned width)
{
    bits_write(string, to, width, bits_read(string, from, width));
}

void bits_move(uint8_t *string, size_t to, size_t from, size_t count)
{
    enum {
        PIECE_BITS = 56
    };

    if (to > from) {
        for (; count > PIECE_BITS; count -= PIECE_BITS)
            move_piece(string, to + count - PIECE_BITS, from + count - PIECE_BITS, PIECE_BITS);
    } else {
        for (; count > PIECE_BITS; count -= PIECE_BITS, to += PIECE_BITS, from += PIECE_BITS)
            move_piece(string, to, from, PIECE_BITS);
    }
    move_piece(string, to, from, (unsigned)count);
}
