/* A program that embeds a JVM: `embedder LIBJVM OPTION...` runs Planted in it. With LINKED defined
 * it is linked against the library, and otherwise it loads it late. With QUITS in its environment
 * it has a SIGQUIT handler of its own that ends it, and with IDLE it never creates the VM. */
#include <dlfcn.h>
#include <jni.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (getenv("QUITS")) signal(SIGQUIT, _exit);
#ifdef LINKED
    jint (*create)(JavaVM **, void **, void *) = JNI_CreateJavaVM;
#else
    jint (*create)(JavaVM **, void **, void *) = dlsym(dlopen(argv[1], RTLD_NOW), "JNI_CreateJavaVM");
#endif
    if (getenv("IDLE")) {
        puts("ready");
        fflush(stdout);
        while (getchar() != EOF) {}
        return 0;
    }

    JavaVMOption options[32] = {{0}};
    JavaVMInitArgs args = {JNI_VERSION_1_6, 0, options, JNI_FALSE};
    char classpath[4096];
    for (int i = 2; i < argc && args.nOptions < 32; i++) {
        if (strcmp(argv[i], "-cp") == 0) {
            snprintf(classpath, sizeof classpath, "-Djava.class.path=%s", argv[++i]);
            options[args.nOptions++].optionString = classpath;
        } else if (argv[i][0] == '-') {
            options[args.nOptions++].optionString = argv[i];
        }
    }
    JavaVM *vm;
    JNIEnv *env;
    if (create(&vm, (void **)&env, &args) != JNI_OK) return 1;
    jclass program = (*env)->FindClass(env, "Planted");
    jmethodID start = (*env)->GetStaticMethodID(env, program, "main", "([Ljava/lang/String;)V");
    jobject none = (*env)->NewObjectArray(env, 0, (*env)->FindClass(env, "java/lang/String"), NULL);
    (*env)->CallStaticVoidMethod(env, program, start, none);
    return (*vm)->DestroyJavaVM(vm);
}
