#include "types/geo.h"

#include <math.h>

enum {
    GRID_BITS = 26,
    GRID_SIDE = 1 << GRID_BITS,
    /* The centre's line, its neighbours, and the one beyond the grid. */
    MAX_LINES = 4,
};

#define EARTH_RADIUS_M 6372797.560856
#define RADIANS_PER_DEGREE (M_PI / 180)

static const uint64_t LANES[] = {0x5555555555555555U, 0x3333333333333333U, 0x0f0f0f0f0f0f0f0fU,
                                 0x00ff00ff00ff00ffU, 0x0000ffff0000ffffU, 0x00000000ffffffffU};

/* Moves each bit to twice its place, and back. */
static uint64_t spread(uint64_t bits)
{
    for (size_t i = COUNT_OF(LANES) - 1; i-- > 0;)
        bits = (bits | bits << (1U << i)) & LANES[i];
    return bits;
}

static uint64_t gather(uint64_t bits)
{
    bits &= LANES[0];
    for (size_t i = 1; i < COUNT_OF(LANES); i++)
        bits = (bits | bits >> (1U << (i - 1))) & LANES[i];
    return bits;
}

static uint64_t interleave(uint64_t column, uint64_t row)
{
    return spread(column) << 1 | spread(row);
}

/* A column or a row. As in Redis, the limit itself lies in one more, just beyond the grid. */
static uint64_t line_of(double degrees, double limit)
{
    return (uint64_t)((degrees + limit) / (2 * limit) * GRID_SIDE);
}

static double middle_of(uint64_t line, double limit)
{
    double low = -limit + (double)line / GRID_SIDE * (2 * limit);
    double high = -limit + (double)(line + 1) / GRID_SIDE * (2 * limit);
    return fmin((low + high) / 2, limit);
}

double geo_score(struct geo_point point)
{
    return (double)interleave(line_of(point.longitude, GEO_MAX_LONGITUDE),
                              line_of(point.latitude, GEO_MAX_LATITUDE));
}

struct geo_point geo_point_of(double score)
{
    uint64_t bits = score >= 0 && score < 0x1p64 ? (uint64_t)score : 0;
    return (struct geo_point){middle_of(gather(bits >> 1), GEO_MAX_LONGITUDE),
                              middle_of(gather(bits), GEO_MAX_LATITUDE)};
}

static double radians_between(double from_degrees, double to_degrees)
{
    return to_degrees * RADIANS_PER_DEGREE - from_degrees * RADIANS_PER_DEGREE;
}

/* By the haversine formula. */
double geo_distance_m(struct geo_point from, struct geo_point to)
{
    double north = radians_between(from.latitude, to.latitude);
    if (from.longitude == to.longitude)
        return EARTH_RADIUS_M * fabs(north);
    double along = sin(north / 2), across = sin(radians_between(from.longitude, to.longitude) / 2);
    double narrowing = cos(from.latitude * RADIANS_PER_DEGREE) * cos(to.latitude * RADIANS_PER_DEGREE);
    return 2 * EARTH_RADIUS_M * asin(fmin(sqrt(along * along + narrowing * across * across), 1));
}

void geo_hash(char text[GEOHASH_LENGTH], struct geo_point point)
{
    uint64_t bits = interleave(line_of(point.longitude, GEO_MAX_LONGITUDE), line_of(point.latitude, 90));
    for (int i = 0; i < GEOHASH_LENGTH - 1; i++)
        text[i] = "0123456789bcdefghjkmnpqrstuvwxyz"[bits >> (2 * GRID_BITS - 5 * (i + 1)) & 31];
    /* Redis leaves out the two bits that the last character would have. */
    text[GEOHASH_LENGTH - 1] = '0';
}

bool geo_area_holds(const struct geo_area *area, struct geo_point point, double *distance_m)
{
    struct geo_point corner = {area->centre.longitude, point.latitude};
    if (area->is_box && (geo_distance_m(corner, area->centre) > area->north_reach_m ||
                         geo_distance_m(point, corner) > area->east_reach_m))
        return false;
    *distance_m = geo_distance_m(area->centre, point);
    return area->is_box || *distance_m <= area->east_reach_m;
}

/* One direction of an area, in lines of the finest grid. */
struct extent {
    int64_t centre, reach;
    bool wraps;
};

static struct extent extent_of(double centre, double reach_radians, double limit, bool wraps)
{
    double share = fmin(reach_radians / RADIANS_PER_DEGREE / (2 * limit), 1);
    /* The two more are for rounding. */
    return (struct extent){MIN((int64_t)line_of(centre, limit), GRID_SIDE - 1),
                           (int64_t)(share * GRID_SIDE) + 2, wraps};
}

/* The lines that it touches in a grid whose own are 2^shift wide: as wide as its reach, or half of all. */
static size_t lines_of(struct extent extent, unsigned shift, uint64_t lines[MAX_LINES])
{
    int64_t side = GRID_SIDE >> shift;
    int64_t reach = MIN(extent.reach, (int64_t)1 << shift);
    const int64_t places[] = {extent.centre, extent.centre + reach, extent.centre - reach};
    size_t count = 0;
    bool touches_edge = false;
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        int64_t line = places[i] >> shift;
        line = extent.wraps ? line & (side - 1) : MIN(MAX(line, 0), side - 1);
        if (count == 0 || ((uint64_t)line != lines[0] && (uint64_t)line != lines[count - 1]))
            lines[count++] = (uint64_t)line;
        touches_edge |= line == side - 1;
    }
    if (touches_edge)
        lines[count++] = (uint64_t)side;
    return count;
}

size_t geo_cover(const struct geo_area *area, struct geo_range ranges[GEO_MAX_RANGES])
{
    /* The area spans the most longitude where it comes nearest to a pole. */
    double north = area->north_reach_m / EARTH_RADIUS_M;
    double highest = fmin(fabs(area->centre.latitude) + north / RADIANS_PER_DEGREE, GEO_MAX_LATITUDE);
    double half_chord = sin(fmin(area->east_reach_m / EARTH_RADIUS_M, M_PI) / 2);
    double east = 2 * asin(fmin(half_chord / cos(highest * RADIANS_PER_DEGREE), 1));
    struct extent across = extent_of(area->centre.longitude, east, GEO_MAX_LONGITUDE, true);
    struct extent along = extent_of(area->centre.latitude, north, GEO_MAX_LATITUDE, false);

    unsigned shift = 0;
    while (shift < GRID_BITS - 1 && (int64_t)1 << shift < MAX(across.reach, along.reach))
        shift++;
    uint64_t columns[MAX_LINES], rows[MAX_LINES];
    size_t column_count = lines_of(across, shift, columns), row_count = lines_of(along, shift, rows);
    for (size_t i = 0; i < column_count * row_count; i++) {
        uint64_t square = interleave(columns[i / row_count], rows[i % row_count]);
        ranges[i] = (struct geo_range){(double)(square << 2 * shift), (double)((square + 1) << 2 * shift)};
    }
    return column_count * row_count;
}
