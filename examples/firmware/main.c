/* Reads a digit on a Cortex-M4, with the compiled example model. */
#include "board.h"
#include "digits.h"

static const char picture[] =
    "                    "
    "                    "
    "                    "
    "                    "
    "      ########      "
    "            ##      "
    "           ##       "
    "           ##       "
    "          ##        "
    "          ##        "
    "         ##         "
    "         ##         "
    "        ##          "
    "        ##          "
    "       ##           "
    "       ##           "
    "                    "
    "                    "
    "                    "
    "                    ";

static digits_model model;

int main(void) {
  const int8_t white = DIGITS_INPUT_IMAGE_ZERO_POINT + (int)(1.0f / DIGITS_INPUT_IMAGE_SCALE);
  int8_t *image = digits_input_image(&model);
  for (int at = 0; at < DIGITS_INPUT_IMAGE_LEN; at++) {
    image[at] = picture[at] == '#' ? white : DIGITS_INPUT_IMAGE_ZERO_POINT;
  }
  if (digits_run(&model) != 0) return 1;

  const int8_t *probabilities = digits_output_probabilities(&model);
  int best = 0;
  for (int digit = 1; digit < DIGITS_OUTPUT_PROBABILITIES_LEN; digit++) {
    if (probabilities[digit] > probabilities[best]) best = digit;
  }
  const char answer[] = {'0' + best, '\n', 0};
  host(HOST_PRINT, "It reads: ");
  host(HOST_PRINT, answer);
  return 0;
}
