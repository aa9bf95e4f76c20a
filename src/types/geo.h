/* Places on the Earth as scores of a sorted set, with Redis's grid and its sphere. Any thread.
 *
 * A score interleaves the 26 bits of a column and of a row, so each square of the grid is a range of scores.
 */
#pragma once

#include "base/macros.h"

#define GEO_MAX_LONGITUDE 180.0
#define GEO_MAX_LATITUDE 85.05112878

/* In degrees. */
struct geo_point {
    double longitude, latitude;
};

/* The point is within those limits. */
double geo_score(struct geo_point point);

/* The middle of a score's square. Any score has one. */
struct geo_point geo_point_of(double score);

double geo_distance_m(struct geo_point from, struct geo_point to);

enum {
    GEOHASH_LENGTH = 11
};

/* The standard geohash, whose grid reaches the poles. Writes no NUL. */
void geo_hash(char text[GEOHASH_LENGTH], struct geo_point point);

/* A circle, for which both reaches are the radius, or a box. */
struct geo_area {
    struct geo_point centre;
    bool is_box;
    double east_reach_m, north_reach_m;
};

/* Sets the distance from the centre if it does. */
bool geo_area_holds(const struct geo_area *area, struct geo_point point, double *distance_m);

struct geo_range {
    double first, end;
};

enum {
    GEO_MAX_RANGES = 16
};

/* Ranges of scores that do not overlap and that cover the area, the centre's first. Returns how many. */
size_t geo_cover(const struct geo_area *area, struct geo_range ranges[GEO_MAX_RANGES]);
