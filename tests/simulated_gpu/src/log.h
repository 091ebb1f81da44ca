/* What the generated stubs call. */
#include <stdbool.h>
int current_card(void);
void note(int level, const char *format, ...);
#define log_stub(name) note(3, "stub " name)
#define log_library_launch(name, ran) note(1, "launch card=%d library " name, current_card())
