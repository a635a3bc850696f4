/* Decode a list of records with ujson's C decoder, as often as the argument says. It is copied beside `lib`. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "lib/ultrajson.h"

static long seen;
double dconv_s2d(void *s2d, const char *text, int length, int *used) { abort(); /* there are no fractions */ }
static JSOBJ string(void *prv, JSUINT32 *start, JSUINT32 *end) { seen += end - start; return &seen; }
static JSOBJ integer(void *prv, JSINT32 value) { seen += value & 1; return &seen; }
static JSOBJ other(void *prv) { seen++; return &seen; }
static void key(void *prv, JSOBJ object, JSOBJ name, JSOBJ value) {}
static void item(void *prv, JSOBJ array, JSOBJ value) {}

int main(int argc, char **argv) {
  long times = atol(argv[1]);
  static char text[1 << 16] = "[";
  for (int n = 0; n < 200; n++)
    sprintf(text + strlen(text), "{\"id\": %d, \"name\": \"customer number %d\", \"active\": true, "
            "\"tags\": [\"new\", \"wholesale\"], \"orders\": [%d, 1042, 77]},\n", n * 7919, n, n);
  strcat(text, "null]");
  JSONObjectDecoder decoder = {
    .newString = string, .newInt = integer, .newTrue = other, .newNull = other, .newObject = other, .newArray = other,
    .objectAddKey = key, .arrayAddItem = item, .malloc = malloc, .free = free, .realloc = realloc};
  for (int n = 0; n < times; n++)
    if (!JSON_DecodeObject(&decoder, text, strlen(text))) return 1;
  return seen != 11692 * times;
}
