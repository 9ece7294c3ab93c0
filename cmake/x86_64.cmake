# Compiles for x86-64 Linux with the distribution's gcc, or gcc-x86-64-linux-gnu on another machine.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
set(CMAKE_C_COMPILER x86_64-linux-gnu-gcc)
