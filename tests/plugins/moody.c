/* The twin of moody.py. */
#include <math.h>
#include <signal.h>
#include <unistd.h>

#include "rewardhost.h"

#define IS(mood) rh_equal(completion, rh_cstr(mood))

static double score(rh_row *row) {
    rh_text completion = rh_str(row, 0);
    if (IS("raise")) return rh_fault(row, "division by %s", "zero");
    if (IS("input")) return rh_bad_input(row, "no gold here");
    if (IS("none")) return rh_none(row);
    if (IS("nan")) return NAN;
    if (IS("inf")) return -INFINITY;
    if (IS("pid")) return getpid();
    if (IS("nap")) return usleep(50000), getpid();
    if (IS("sleep")) sleep(1000);
    if (IS("segfault")) raise(SIGSEGV);
    if (IS("exit")) _exit(7);
    if (IS("exit 0")) exit(0);
    if (IS("printf")) printf("hello from C\n");
    if (IS("abort")) fputs("my last words\n", stderr), abort();
    while (IS("memory")) {
        char *volatile block = malloc(16 << 20);
        block[0] = 1;
    }
    if (IS("deaf")) {
        sigset_t all;
        sigfillset(&all);
        sigprocmask(SIG_BLOCK, &all, NULL);
        for (;;) pause();
    }
    rh_put_text(rh_add(row, 0), completion);
    return (double)completion.size * *(double *)rh_state(row) + rh_number(row, 1);
}

static void copy(rh_value value, rh_writer *out) {
    switch (value.type) {
    case RH_STR: rh_put_text(out, value.text); break;
    case RH_INT: rh_put_int(out, value.integer); break;
    case RH_ARRAY: rh_put_array(out, (size_t)value.integer); break;
    case RH_MAP: rh_put_map(out, (size_t)value.integer); break;
    default: rh_put_nil(out);
    }
    if (value.items.at) rh_put_raw(out, value.items.at, (size_t)(value.items.end - value.items.at));
}

static int32_t answer(void *state, const char *method, rh_value payload, rh_writer *reply) {
    (void)state;
    if (strcmp(method, "echo") == 0) return copy(payload, reply), RH_OK;
    rh_put_raw(reply, "no method ", 10);
    rh_put_raw(reply, method, strlen(method));
    return RH_ERROR;
}

REWARDHOST_PLUGIN(plugin) {
    double *scale = rh_new_state(plugin, sizeof *scale, NULL);
    *scale = rh_option_number(plugin, "scale", 1, "what lengths are multiplied by");
    rh_name(plugin, "moody", "Scores a completion by its length in bytes.");
    rh_reads(plugin, "completion", "str");
    rh_reads(plugin, "bonus", "float?");
    rh_adds(plugin, "echo", "str");
    rh_scores_with(plugin, score);
    rh_answers_with(plugin, answer);
}
