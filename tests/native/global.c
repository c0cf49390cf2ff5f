// For JniGlobal and JniLocal in tests/java/why/Leaking.java.

#include <jni.h>
#include <unistd.h>
#include <pthread.h>

JNIEXPORT void JNICALL Java_JniGlobal_register(JNIEnv *env, jclass type, jobject callback) {
    (void)type;
    (*env)->NewGlobalRef(env, callback);
}

static JavaVM *vm;
static jclass maker;

// Between its calls this thread has no Java frame, and a young object in a local reference.
static void *keep_latest(void *unused) {
    JNIEnv *env;
    (*vm)->AttachCurrentThreadAsDaemon(vm, (void **)&env, unused);
    jmethodID make = (*env)->GetStaticMethodID(env, maker, "make", "()Ljava/lang/Object;");
    for (jobject last = NULL;; usleep(200000)) {
        jobject next = (*env)->CallStaticObjectMethod(env, maker, make);
        (*env)->DeleteLocalRef(env, last);
        last = next;
    }
}

JNIEXPORT void JNICALL Java_JniLocal_start(JNIEnv *env, jclass type) {
    pthread_t thread;
    (*env)->GetJavaVM(env, &vm);
    maker = (*env)->NewGlobalRef(env, type);
    pthread_create(&thread, NULL, keep_latest, NULL);
}
