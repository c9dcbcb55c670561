package io.ratelimit.benchmarks.overload;

/** The limiter in front of the server's endpoints. */
enum Protection {
    NONE("No limit"),
    FIXED("Best fixed limit"),
    VEGAS("Netflix Vegas"),
    GRADIENT2("Netflix Gradient2"),
    STARTER("This starter");

    final String label;

    Protection(String label) {
        this.label = label;
    }
}
