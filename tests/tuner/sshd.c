#include "tests/tuner/sshd.h"

#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "tests/support/support.h"

void expect_shell(int status, const char *format, ...) {
    char command[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);
    int result = system(command);
    if (!WIFEXITED(result) || WEXITSTATUS(result) != status)
        fail_msg("status %d, not %d: %s", WEXITSTATUS(result), status, command);
}

const char *scratch_script(const char *name, const char *text) {
    expect_shell(0, "mkdir -p \"$(dirname '%s')\"", scratch_path(name));
    const char *path = scratch_file(name, text);
    assert_int_equal(chmod(path, 0755), 0);
    return path;
}

static int free_port(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int probe = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(probe, (struct sockaddr *)&address, size), 0);
    assert_int_equal(getsockname(probe, (struct sockaddr *)&address, &size), 0);
    close(probe);
    return ntohs(address.sin_port);
}

static void write_settings(const char *folder, int port) {
    char *server = xprintf("ListenAddress 127.0.0.1:%2$d\nHostKey %1$s/host\nPidFile %1$s/pid\n"
                           "AuthorizedKeysFile %1$s/user.pub\nStrictModes no\nUsePAM no\n"
                           "PasswordAuthentication no\nKbdInteractiveAuthentication no\n"
                           "PermitUserRC no\nLogLevel ERROR\nSetEnv HOME=%3$s\n",
                           folder, port, scratch_path("home"));
    char *client = xprintf("Host far\n ProxyJump board\nHost stranger\n HostKeyAlias stranger\n"
                           "Host off\n ProxyCommand false\nHost locked\n IdentityFile %1$s/host\n"
                           "Host * !locked\n IdentityFile %1$s/user\n"
                           "Host *\n HostName 127.0.0.1\n Port %2$d\n HostKeyAlias board\n"
                           " UserKnownHostsFile %1$s/known\n GlobalKnownHostsFile /dev/null\n"
                           " IdentitiesOnly yes\n IdentityAgent none\n RequestTTY force\n"
                           " KexAlgorithms curve25519-sha256\n",
                           folder, port);
    char *wrapper = xprintf("#!/bin/sh\nexec /usr/bin/ssh -F '%s/config' \"$@\"\n", folder);
    char *path = xprintf("%s/bin:%s", folder, getenv("PATH"));
    scratch_file("ssh/sshd_config", server);
    scratch_file("ssh/config", client);
    scratch_script("ssh/bin/ssh", wrapper);
    setenv("PATH", path, 1);
    free(server);
    free(client);
    free(wrapper);
    free(path);
}

pid_t sshd_start(void) {
    const char *folder = scratch_path("ssh"), *settings = scratch_path("ssh/sshd_config");
    expect_shell(0,
                 "mkdir -p '%1$s' '%2$s' && cd '%1$s' && ssh-keygen -q -t ed25519 -N '' -f host && "
                 "ssh-keygen -q -t ed25519 -N '' -f user && echo board $(cat host.pub) >known",
                 folder, scratch_path("home"));
    write_settings(folder, free_port());
    if (geteuid() == 0) /* as root, sshd needs this empty folder to confine itself to */
        mkdir("/run/sshd", 0755);
    pid_t sshd = fork();
    assert_true(sshd >= 0);
    if (sshd == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execl("/usr/sbin/sshd", "/usr/sbin/sshd", "-D", "-e", "-f", settings, NULL);
        perror("/usr/sbin/sshd, of openssh-server");
        _exit(127);
    }
    while (access(scratch_path("ssh/pid"), F_OK) != 0) { /* written once it listens */
        assert_int_equal(waitpid(sshd, NULL, WNOHANG), 0);
        usleep(10000);
    }
    return sshd;
}

void sshd_stop(pid_t sshd) {
    kill(sshd, SIGTERM);
    waitpid(sshd, NULL, 0);
}
