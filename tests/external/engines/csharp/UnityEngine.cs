// Stand-ins for the few Unity types that the component uses, with a loop that calls their methods by name.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;

namespace UnityEngine
{
    public class Object
    {
        public static void DontDestroyOnLoad(Object target) => Loop.Kept.Add(target);
    }

    public class TextAsset : Object
    {
        public TextAsset(string text) => this.text = text;
        public string text { get; }
    }

    public class Transform
    {
        public Vector3 position { get; set; }
        public void Translate(float x, float y, float z) => position = new Vector3(position.x + x, position.y + y, position.z + z);
    }

    public class GameObject : Object
    {
        public GameObject(string name) { }
        public Transform transform { get; } = new Transform();

        public T AddComponent<T>() where T : MonoBehaviour
        {
            var script = (T)Activator.CreateInstance(typeof(T), nonPublic: true);
            script.gameObject = this;
            Loop.Enable(script);
            return script;
        }
    }

    public class MonoBehaviour : Object
    {
        public GameObject gameObject { get; internal set; }
        public Transform transform => gameObject.transform;
        public bool isActiveAndEnabled { get; internal set; }
    }

    public struct Vector2
    {
        public float x, y;
        public Vector2(float x, float y) => (this.x, this.y) = (x, y);
    }

    public struct Vector3
    {
        public float x, y, z;
        public Vector3(float x, float y, float z) => (this.x, this.y, this.z) = (x, y, z);
    }

    public static class Random
    {
        static readonly System.Random random = new System.Random(1);
        public static float Range(float low, float high) => low + (high - low) * (float)random.NextDouble();
    }

    public static class Mathf { public static float Abs(float value) => Math.Abs(value); }
    public static class Time { public static float timeScale { get; set; } = 1; }
    public static class Application { public static bool runInBackground { get; set; } }

    public static class Debug
    {
        public static void LogError(object message) => Console.WriteLine(message);
        public static void LogWarning(object message) => Console.WriteLine(message);
    }

    public enum RuntimeInitializeLoadType { SubsystemRegistration }
    public class RuntimeInitializeOnLoadMethodAttribute : Attribute { public RuntimeInitializeOnLoadMethodAttribute(RuntimeInitializeLoadType type) { } }
    public class TooltipAttribute : Attribute { public TooltipAttribute(string tooltip) { } }
    public class MinAttribute : Attribute { public MinAttribute(float min) { } }
    public class AddComponentMenu : Attribute { public AddComponentMenu(string menuName) { } }

    public class DefaultExecutionOrder : Attribute
    {
        public DefaultExecutionOrder(int order) => this.order = order;
        public int order { get; }
    }

    static class Loop
    {
        const BindingFlags Any = BindingFlags.Public | BindingFlags.NonPublic | BindingFlags.Instance | BindingFlags.Static;

        public static readonly HashSet<Object> Kept = new HashSet<Object>();
        static readonly List<(MonoBehaviour Script, Action FixedUpdate, Action Update)> scripts = new List<(MonoBehaviour, Action, Action)>();

        public static void Enable(MonoBehaviour script)
        {
            script.isActiveAndEnabled = true;
            bool early = script.GetType().GetCustomAttribute<DefaultExecutionOrder>()?.order < 0;
            scripts.Insert(early ? 0 : scripts.Count, (script, Method(script, "FixedUpdate"), Method(script, "Update")));
            Method(script, "OnEnable")?.Invoke();
        }

        public static void Destroy(MonoBehaviour script)
        {
            script.isActiveAndEnabled = false;
            scripts.RemoveAll(entry => entry.Script == script);
            Method(script, "OnDisable")?.Invoke();
        }

        /// <summary>Runs frames until that many have had a physics tick.</summary>
        public static void Run(int ticks)
        {
            while (ticks > 0)
            {
                if (Time.timeScale > 0)
                {
                    ticks--;
                    foreach (var entry in scripts.ToArray()) entry.FixedUpdate?.Invoke();
                }
                else
                {
                    System.Threading.Thread.Sleep(10);
                }
                foreach (var entry in scripts.ToArray()) entry.Update?.Invoke();
            }
        }

        public static void UnloadScene() => scripts.Select(entry => entry.Script).Where(script => !Kept.Contains(script.gameObject)).ToList().ForEach(Destroy);

        /// <summary>Leaves play mode, and enters it again without reloading the domain.</summary>
        public static void Stop()
        {
            scripts.Select(entry => entry.Script).ToList().ForEach(Destroy);
            foreach (var method in Assembly.GetExecutingAssembly().GetTypes().SelectMany(type => type.GetMethods(Any)))
            {
                if (method.IsDefined(typeof(RuntimeInitializeOnLoadMethodAttribute))) method.Invoke(null, null);
            }
        }

        static Action Method(MonoBehaviour script, string name) => (Action)script.GetType().GetMethod(name, Any)?.CreateDelegate(typeof(Action), script);
    }
}
