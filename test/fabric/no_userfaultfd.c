/* Runs a command with userfaultfd refused, as in most containers. */
#include "filter.h"

int main(int argc, char **argv)
{
    install_filter("errno", SYS_userfaultfd, SYS_userfaultfd, false);
    execvp(argv[1], argv + 1);
    return 127;
}
